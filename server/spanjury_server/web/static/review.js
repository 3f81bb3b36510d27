// The labelling page. An item leaves the screen only once its label, or its note, is stored.
import { isEdited } from "./dialogs.js";
import { clear, load } from "./fragments.js";
import { Queue } from "./review-queue.js";
import { askName, author, identify, saveWithNote, withdraw } from "./reviewer.js";
import { listenToTyping } from "./typing.js";
import { prefix, visit } from "./requests.js";

// A click or a lone key that comes this soon after an item appears was meant for the one before.
const SEEN_MS = 400;
const MOST_UNDONE = 200;
const element = (id) => document.getElementById(id);
const labelling = element("labelling");
const { name, scale, items: itemsUrl } = labelling.dataset;
if (!author() && !(await askName())) visit("/review");
const queue = new Queue(itemsUrl, author());
// What can be undone, which outlasts a reload: each item's ids, and whether it was labelled.
const pastKey = `spanjury-past${prefix} ${author()} ${name}`;
const past = JSON.parse(sessionStorage.getItem(pastKey)) ?? [];
let shownAt = 0;
let refreshTimer;

const field = (item, fieldName) => item.querySelector(`[name=${fieldName}]`);
const commentOf = (item) => field(item, "comment") ?? field(item, "note");

// One thing at a time, so that a key never scores an item that has not been seen.
async function act(action) {
  if (labelling.ariaBusy) return;
  labelling.ariaBusy = "true";
  try {
    await action();
    element("problem").hidden = true;
  } catch (error) {
    element("problem").textContent = error.message;
    element("problem").hidden = false;
  }
  labelling.ariaBusy = null;
  showProgress();
}

async function show() {
  sessionStorage.setItem(pastKey, JSON.stringify(past.slice(-MOST_UNDONE)));
  if (!queue.items.length) {
    element("item").replaceChildren();
    await queue.fill();
  }
  const [item] = queue.items;
  element("finished").hidden = Boolean(item);
  if (!item) return;
  element("item").replaceChildren(item);
  shownAt = performance.now();
  labelling.querySelector(".scoring").animate({ filter: ["opacity(.4)", "opacity(.4)"] }, SEEN_MS);
  scrollTo(0, 0);
  const typed = element("typed-score");
  typed?.reset();
  (typed?.elements.value ?? element("item")).focus({ preventScroll: true });
  queue.fill().then(showProgress, () => {}); // if it fails, it is tried again when it is needed
}

function showProgress() {
  const { labelled, waiting } = queue;
  element("done").textContent = past.filter(({ isLabelled }) => isLabelled).length;
  Object.assign(element("progress"), { max: labelled + waiting || 1, value: labelled });
  element("counts").textContent = `${labelled.toLocaleString("en")} in all, ${waiting.toLocaleString("en")} waiting`;
  element("undo").disabled = !past.length;
}

function counted(change) {
  queue.count(change);
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(() => labelling.querySelectorAll("[data-after-label]").forEach((one) => load(one)), 300);
}

function notSaved(error) {
  throw new Error(`Not saved: ${error.message} What you typed is kept; try again.`);
}

async function score(value) {
  const [item] = queue.items;
  if (!item?.isConnected) return show();
  const label = identify(item.dataset, name);
  const correction = field(item, "correction");
  const isCorrected = isEdited(correction) || "isKept" in correction.dataset;
  const typed = { comment: field(item, "comment")?.value ?? "", correction: isCorrected ? correction.value : "" };
  const given = { ...label, ...typed, value, scale, ticket: item.dataset.ticket };
  await saveWithNote(item.dataset, field(item, "note"), [given]).catch(notSaved);
  past.push({ ...queue.items.shift().dataset, isLabelled: true });
  counted(1);
  clear(element("verdict"));
  const { trace_id, span_id = "" } = label;
  load(element("verdict"), `/parts/verdict?${new URLSearchParams({ name, trace_id, span_id, given: value })}`);
  await show();
}

// With no label to go with, a comment or a correction is added to the reviewer's note.
async function skip() {
  const [item] = queue.items;
  if (item?.isConnected) {
    const [note, correction] = [field(item, "note"), field(item, "correction")];
    const texts = [note.value, field(item, "comment")?.value, isEdited(correction) && `It should be: ${correction.value}`];
    await saveWithNote(item.dataset, note, [], texts.filter(Boolean).join("\n\n")).catch(notSaved);
    past.push({ ...queue.items.shift().dataset, isLabelled: false });
  }
  await show();
}

async function undo() {
  const last = past.at(-1);
  const item = await queue.fetchAgain(name, last).catch((error) => {
    if (error.status === 404) past.pop(); // its trace has been deleted
    throw error;
  });
  if (last.isLabelled) {
    await withdraw(identify(last, name));
    counted(-1);
  }
  past.pop();
  const [note, correction] = [field(item, "note"), field(item, "correction")];
  if (!correction.parentElement.hidden) correction.dataset.isKept = "";
  note.parentElement.hidden &&= !note.value;
  clear(element("verdict"));
  queue.putFirst(item);
  await show();
}

function edit(textarea, typed = "") {
  textarea.parentElement.hidden = false;
  textarea.value += typed;
  textarea.focus();
  textarea.setSelectionRange(textarea.textLength, textarea.textLength);
}

function onClick(button, action) {
  button.addEventListener("click", ({ detail: clicks }) => {
    if (!clicks || (clicks === 1 && performance.now() > shownAt + SEEN_MS)) act(action);
  });
}

for (const button of labelling.querySelectorAll("[data-score]")) onClick(button, () => score(Number(button.dataset.score)));
onClick(element("skip"), skip);
onClick(element("undo"), undo);
element("correction").addEventListener("click", () => queue.items[0] && edit(field(queue.items[0], "correction")));
element("typed-score")?.addEventListener("submit", (event) => {
  event.preventDefault();
  act(() => score(event.target.elements.value.valueAsNumber));
});

listenToTyping({
  onText: (digits) => queue.items[0] && edit(commentOf(queue.items[0]), digits),
  onNumber: (digits, typedAt, isEntered) =>
    act(() => {
      const isPoint = labelling.querySelector(`[data-score="${CSS.escape(digits)}"], #typed-score`);
      if (!isPoint) throw new Error(`${digits} is not on the scale, which is ${scale}. Nothing was labelled.`);
      if (typedAt < shownAt + (isEntered ? 0 : SEEN_MS)) {
        throw new Error(`You typed ${digits} before you could have read this answer, so it is not labelled yet.`);
      }
      return score(Number(digits));
    }),
});

addEventListener("beforeunload", (event) => {
  if (queue.items.some((item) => [...item.querySelectorAll("textarea")].some(isEdited))) event.preventDefault();
});

if (author()) act(show);
