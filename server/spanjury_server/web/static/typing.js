// Tells a score from the start of a comment. Typed text is never a shortcut, and a number is a score
// only once the typing has paused, or Enter is pressed: "10" is one score, and "2 errors" a comment.
const PAUSE_MS = 400;

// `onNumber` also gets the time of the first digit, and whether Enter ended the number.
export function listenToTyping({ onNumber, onText }) {
  let digits = "";
  let typedAt;
  let timer;

  function take() {
    const taken = digits;
    digits = "";
    clearTimeout(timer);
    return taken;
  }

  // In the capture phase, so that it comes before the shortcuts of every page.
  addEventListener("keydown", (event) => {
    const { key, code, target } = event;
    const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (isCommand || target.closest("dialog, .menu, textarea, input:not([type=number])")) return;
    const digit = /^\d$/.test(key) ? key : /^\p{Nd}$/u.test(key) && code.slice(-1);
    if (digit && !target.matches("input")) {
      event.preventDefault();
      if (event.repeat) return;
      if (!digits) typedAt = event.timeStamp;
      digits = take() + digit;
      timer = setTimeout(() => onNumber(take(), typedAt, false), PAUSE_MS);
    } else if (digits && ["Enter", "Backspace", "Escape"].includes(key)) {
      event.preventDefault();
      const typed = take();
      if (key === "Enter") onNumber(typed, typedAt, true);
    } else if (/^(\p{L}|["(]|Dead|Process)$/u.test(key) || (digits && key.length === 1)) {
      event.stopPropagation();
      onText(take()); // it moves the focus, so the key itself goes into the field
    } else if (key.startsWith("Arrow")) {
      take();
    }
  }, true);
}
