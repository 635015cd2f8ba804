// The link carries its code in the fragment, which only a script can pass on.

const code = document.getElementById("code");
code.value = location.hash.slice(1) || code.value;
code.closest(".field").hidden = code.value !== "";
