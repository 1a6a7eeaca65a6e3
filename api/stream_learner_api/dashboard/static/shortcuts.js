// Single-key shortcuts. A key activates the element whose `data-key` it is, unless the focus is in a field.
const isField = (element) => element.matches("input, textarea, select");

function moveRowFocus(offset) {
  const links = [...document.querySelectorAll("main tbody th a")];
  links[Math.max(links.indexOf(document.activeElement) + offset, 0)]?.focus();
}

function activateShortcut(key) {
  const element = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!element?.checkVisibility() || element.closest("[inert]")) return false;
  if (isField(element)) element.focus();
  else element.click();
  return true;
}

document.addEventListener("keydown", (keyEvent) => {
  const { target, key, ctrlKey, metaKey, altKey, repeat, isComposing } = keyEvent;
  if (isComposing || !key) return;
  if (key === "Enter" && (ctrlKey || metaKey)) {
    if (activateShortcut("ctrl+enter")) keyEvent.preventDefault();
  } else if (isField(target)) {
    if (key === "Escape" || (key === "Enter" && !target.form)) target.blur();
  } else if (!(ctrlKey || metaKey || altKey)) {
    if (key === "j" || key === "k") moveRowFocus(key === "j" ? 1 : -1);
    // A key that is held down must not give a verdict on each payment that opens.
    else if (!repeat && activateShortcut(key.toLowerCase())) keyEvent.preventDefault();
  }
});
