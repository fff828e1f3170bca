// The theme button, and the current entry of the table of contents.

export function initializeThemeButton() {
  const { dataset } = document.documentElement;
  const button = document.getElementById("theme");
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (dataset.theme ? dataset.theme === "dark" : prefersDark.matches);
  const updateText = () => button.replaceChildren(isDark() ? "Light theme" : "Dark theme");
  button.onclick = () => {
    dataset.theme = isDark() ? "light" : "dark";
    updateText();
    try {
      localStorage.simstatTheme = dataset.theme;
    } catch {} // a browser may deny storage to a file
  };
  prefersDark.onchange = updateText;
  updateText();
  button.hidden = false;
}

export function initializeNavigation() {
  const links = [...document.querySelectorAll("nav li a")];
  const sections = [...document.querySelectorAll("main > *")];
  function markCurrentLink(entries) {
    const visibleEntry = entries.findLast((entry) => entry.isIntersecting);
    if (!visibleEntry) return;
    const current = links[sections.indexOf(visibleEntry.target)];
    for (const link of links) link.ariaCurrent = link === current ? "true" : null;
    current.closest("ol").scrollLeft = current.offsetLeft - 40;
  }
  const observer = new IntersectionObserver(markCurrentLink, { rootMargin: "-20% 0px -79% 0px" });
  for (const section of sections) observer.observe(section);
}
