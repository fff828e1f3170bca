// The state of the controls across the reload that `simstat watch` makes after a save.
const STORAGE_KEY = "simstat-controls";
const getters = new Map();
const savedStates = takeSavedStates();

function takeSavedStates() {
  try {
    const states = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
    sessionStorage.removeItem(STORAGE_KEY);
    return new Map(states);
  } catch {
    return new Map(); // a browser may deny storage to a file
  }
}

addEventListener("simstat:beforereload", () => {
  const states = new Map(savedStates);
  for (const [key, getState] of getters) states.set(key, getState());
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...states]));
});

/** Save the result of `getState` before a reload. Return the state saved under `key`, if any. */
export function preserveState(key, getState) {
  getters.set(key, getState);
  return savedStates.get(key);
}
