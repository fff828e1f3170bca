// Shows the status of `simstat watch`, and reloads the page when the report changes.
const STORAGE_KEY = "simstat-view";
const SCROLL_LOCK_MILLISECONDS = 5000;

const getTop = (element) => element.getBoundingClientRect().top;
const listDetails = () => [...document.querySelectorAll("details")];

/** Return a key for `details` that is independent of the counts in its summary. */
function getDetailsKey(details) {
  const summary = details.querySelector("summary")?.textContent.replace(/\d/g, "");
  return `${details.parentElement.closest("[id]")?.id} ${summary}`;
}

/** Save the open details, and the scroll position relative to anchors, since an edit moves them. */
function saveView() {
  const anchors = [...document.querySelectorAll("main [id]:not(svg *)")]
    .filter((anchor) => scrollY && anchor.getClientRects().length)
    .map((anchor) => [anchor.id, getTop(anchor)])
    .sort(([, a], [, b]) => Math.abs(a) - Math.abs(b));
  const openKeys = listDetails()
    .filter((details) => details.open)
    .map(getDetailsKey);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ anchors, openKeys }));
  history.scrollRestoration = "manual";
  dispatchEvent(new Event("simstat:beforereload")); // the page saves the state of its controls
}

function restoreView({ anchors, openKeys }) {
  for (const details of listDetails()) details.open = openKeys.includes(getDetailsKey(details));
  history.scrollRestoration = "auto";
  const [id, top] = anchors.find(([anchorId]) => document.getElementById(anchorId)) ?? [];
  if (!id) return;
  // Tables and charts are rendered asynchronously, so the position is held until the user acts.
  const restoreScroll = () => scrollBy(0, getTop(document.getElementById(id)) - top);
  const observer = new ResizeObserver(restoreScroll);
  const releaseScroll = () => observer.disconnect();
  restoreScroll();
  observer.observe(document.body);
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, releaseScroll);
  setTimeout(releaseScroll, SCROLL_LOCK_MILLISECONDS);
}

const savedView = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
sessionStorage.removeItem(STORAGE_KEY);
if (savedView) addEventListener("load", () => restoreView(savedView));

const progressElement = document.getElementById("watch-working");
const eventSource = new EventSource(".status");
eventSource.onerror = () => progressElement.replaceChildren("simstat watch has stopped.");
eventSource.onmessage = ({ data }) => {
  const status = JSON.parse(data);
  progressElement.textContent = status.working;
  document.getElementById("watch-error").textContent = status.error;
  if (status.version === document.getElementById("watch").dataset.version) return;
  eventSource.close();
  saveView();
  location.reload();
};
