// Which files of an unfinished upload have arrived. It outlives a reload, so that those are not sent again.

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("slapline-uploads", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("sent");
const database = settled(opening);

/** `batchKey` must not recur when another instance is served at the same address. */
export async function openJournal(batchKey) {
  const opened = await database;
  const store = (mode) => opened.transaction("sent", mode).objectStore("sent");
  const range = IDBKeyRange.bound([batchKey], [batchKey, []]);
  const sent = new Set((await settled(store("readonly").getAll(range))).flat());
  return {
    isEmpty: () => sent.size === 0,
    has: (identity) => sent.has(identity),
    add(identities) {
      for (const identity of identities) sent.add(identity);
      store("readwrite").put(identities, [batchKey, identities[0]]);
    },
    clear: () => settled(store("readwrite").delete(range)),
  };
}
