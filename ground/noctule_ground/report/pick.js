// Picks out one emitter: the pictures fade, and its points are drawn over them.
const picks = JSON.parse(document.getElementById("picks").textContent);
const chooser = document.getElementById("chooser");

function pick(number) {
  const places = picks[number];
  chooser.value = number;
  document.body.classList.toggle("picking", Boolean(places));
  for (const path of document.querySelectorAll("path[data-x]")) {
    const xs = places?.[path.dataset.x] ?? [];
    const ys = places?.[path.dataset.y] ?? [];
    path.setAttribute("d", xs.map((x, row) => (x < 0 || ys[row] < 0 ? "" : `M${x} ${-ys[row]}h.01`)).join(""));
  }
}

chooser.addEventListener("change", () => pick(chooser.value));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-pick]");
  if (link) pick(link.dataset.pick);
});
chooser.parentElement.hidden = false;
