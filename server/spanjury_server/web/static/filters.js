// The filter bar, whose every choice changes the address.
import { parse } from "./times.js";

// The options know the filters, but not what else this page's address holds.
document.addEventListener("loaded", ({ target }) => {
  for (const option of target.querySelectorAll(".option[data-value]")) {
    const url = new URL(location.pathname + location.search, location);
    url.searchParams.delete("cursor");
    url.searchParams.set(target.closest("[data-filter]").dataset.filter, option.dataset.value);
    option.href = url;
  }
});

document.querySelector("[data-more-filters]")?.addEventListener("click", ({ currentTarget: button }) => {
  const extras = [...button.parentElement.querySelectorAll(".extra")];
  for (const picker of extras) picker.classList.remove("extra");
  extras[0]?.querySelector("summary").focus();
  button.remove();
});

for (const form of document.querySelectorAll("[data-period]")) {
  const inputs = form.querySelectorAll("[type=datetime-local]");
  for (const input of inputs) {
    const date = parse(input.dataset.value);
    if (date) input.value = new Date(date - date.getTimezoneOffset() * 60e3).toISOString().slice(0, 16);
  }
  form.addEventListener("formdata", ({ formData }) => {
    for (const { name, value } of inputs) {
      if (value) formData.set(name, new Date(value).toISOString());
      else formData.delete(name);
    }
  });
}
