// Completes feature and list names in the rule editor.
const getEditor = () => document.getElementById("rule-when");
const getPrefix = (editor) => editor.value.slice(0, editor.selectionStart).match(/[\w.]*$/)[0];

// Shows only the names that contain the word at the caret, or all names if none does.
function filterNames(editor) {
  const prefix = getPrefix(editor).toLowerCase();
  const buttons = [...document.querySelectorAll("#rule-names button")];
  const matches = new Set(buttons.filter((button) => button.value.toLowerCase().includes(prefix)));
  for (const button of buttons) button.hidden = matches.size > 0 && !matches.has(button);
}

function insertName(editor, name) {
  const prefix = getPrefix(editor);
  const isCompletion = name.toLowerCase().includes(prefix.toLowerCase());
  const start = editor.selectionStart - (isCompletion ? prefix.length : 0);
  editor.setRangeText(`${isCompletion ? "" : " "}${name} `, start, editor.selectionEnd, "end");
  editor.focus();
  editor.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", ({ target }) => {
  if (target === getEditor()) filterNames(target);
  // A backtest describes the condition and the action that it ran with.
  if (target.matches("#rule-when, #rule-then")) {
    htmx.trigger("#run-backtest", "htmx:abort");
    document.getElementById("backtest").replaceChildren();
  }
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest("#rule-names button");
  if (button) insertName(getEditor(), button.value);
});
