// The entry point. The page is complete without it, and each call adds one kind of control.
import { initializeEvidence } from "./evidence.js";
import { initializeExplorePanels } from "./explore/panel.js";
import { initializeFigures } from "./figures/figure.js";
import { initializeNavigation, initializeThemeButton } from "./page-controls.js";
import { initializeFormattedTables } from "./tables/formatted-tables.js";
import { initializeFullTables } from "./tables/full-table.js";

initializeThemeButton();
initializeNavigation();
initializeFormattedTables();
initializeFullTables();
initializeFigures();
initializeExplorePanels();
initializeEvidence();
