// Leads back to the page that was asked for. The server never sees its fragment, and a sign-in link,
// which is opened apart from it, does not know the page at all.
const REMEMBER_MS = 24 * 60 * 60 * 1000;
const form = document.getElementById("sign-in");
const { next } = form.elements;

if (next.value) {
  if (!next.value.includes("#")) next.value += location.hash;
  localStorage.wanted = JSON.stringify({ page: next.value, until: Date.now() + REMEMBER_MS });
} else {
  const { page, until } = JSON.parse(localStorage.wanted ?? "{}");
  if (until > Date.now()) next.value = page;
}
form.addEventListener("submit", () => localStorage.removeItem("wanted"));
