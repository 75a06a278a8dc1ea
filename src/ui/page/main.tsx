import "./styles/base.css";
import "./styles/views.css";
import { QueryClientProvider } from "@tanstack/preact-query";
import { render } from "preact";
import { Router } from "wouter-preact";
import { App } from "./app.js";
import { WithDialogs } from "./confirm.js";
import { BASE, queries, takeTokenFromAddress } from "./server.js";
import { applyTheme } from "./theme.js";

takeTokenFromAddress();
applyTheme();
render(
  <QueryClientProvider client={queries}>
    <Router base={BASE}>
      <WithDialogs>
        <App />
      </WithDialogs>
    </Router>
  </QueryClientProvider>,
  document.body,
);
