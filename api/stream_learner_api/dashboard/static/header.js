// The header and the sign-in form, which the monitor page and the workbench page share.
import { deleteToken, saveToken } from "./api.js";

// Links the sections to `streamName`, and marks `currentSection`. With no `streamName`, hides them.
export function updateHeader(streamName, currentSection) {
  document.getElementById("title").textContent = streamName || "Streams";
  for (const id of ["sections", "overview-link"]) document.getElementById(id).hidden = !streamName;
  document.querySelectorAll("#sections a").forEach((link, index) => {
    const { section } = link.dataset;
    link.href = section === "monitor" ? `dashboard#${streamName}` : `workbench#${streamName}/${section}`;
    link.ariaCurrent = section === currentSection ? "page" : null;
    link.dataset.key = index + 1;
  });
}

export function registerSignInHandlers(onSignIn) {
  const tokenInput = document.getElementById("token");
  document.getElementById("sign-in").onsubmit = (submitEvent) => {
    submitEvent.preventDefault();
    saveToken(tokenInput.value.trim());
    tokenInput.value = "";
    onSignIn();
  };
  document.getElementById("sign-out").onclick = () => {
    deleteToken();
    location.reload(); // so that no data stays in the page
  };
}
