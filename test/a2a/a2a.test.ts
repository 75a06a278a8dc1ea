// One process for all of these, since loading the SDK and Express costs more than most suites do.
import "./recovery.suite.js";
import "./identifiers.suite.js";
import "./handler.suite.js";
import "./production.suite.js";
import "./check.suite.js";
import "./diagnose.suite.js";
import "./command.suite.js";
import "./docs.suite.js";
