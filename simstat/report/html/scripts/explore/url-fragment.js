// The choices of the Explore panels in the URL's fragment, the most recently changed study first:
// #explore=capacity&measure=variance&x=degree&where.n=10&explore=line&measure=noise

const FILTER_PREFIX = "where.";
const CHOICE_NAMES = ["measure", "type", "x", "series", "panels", "scale"];
// Following a link replaces the fragment, so the choices of other studies are kept here.
let choicesByStudy = new Map();

/** Return the choices in the current fragment, by study name. */
export function readFragment() {
  const fragmentChoices = new Map();
  let choices;
  for (const [name, value] of new URLSearchParams(location.hash.slice(1))) {
    if (name === "explore") {
      choices = { filters: new Map() };
      fragmentChoices.set(value, choices);
    } else if (name.startsWith(FILTER_PREFIX)) {
      choices?.filters.set(name.slice(FILTER_PREFIX.length), value);
    } else if (choices && CHOICE_NAMES.includes(name)) {
      choices[name] = value;
    }
  }
  choicesByStudy = new Map([...choicesByStudy, ...fragmentChoices]);
  return fragmentChoices;
}

export function writeFragment(study, choices) {
  choicesByStudy.delete(study);
  choicesByStudy = new Map([[study, choices], ...choicesByStudy]);
  const parameters = [...choicesByStudy].flatMap(([name, { filters, ...studyChoices }]) => [
    ["explore", name],
    ...Object.entries(studyChoices),
    ...[...filters].map(([column, text]) => [FILTER_PREFIX + column, text]),
  ]);
  history.replaceState(null, "", `#${new URLSearchParams(parameters)}`);
}
