// A new schedule starts in the browser's time zone, which the server cannot know.

const field = document.getElementById("zone");
const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
if ([...field.options].some(({ value }) => value === own)) field.value = own;
