const explorer = document.getElementById("ratio-explorer");
const slider = document.getElementById("ratio-slider");
const steps = JSON.parse(document.getElementById("slider-steps").textContent);

function showSelectedRatio() {
  const { ratio, sentence, counts } = steps[slider.value];
  slider.setAttribute("aria-valuetext", ratio);
  document.getElementById("ratio-name").textContent = ratio;
  document.getElementById("ratio-sentence").textContent = sentence;

  // The first cell of each row holds the true label.
  const countCells = explorer.querySelectorAll("td + td");
  for (const [index, cell] of countCells.entries()) {
    cell.textContent = counts[index];
  }
}

slider.addEventListener("input", showSelectedRatio);
// On back navigation, a browser may restore the slider's value without an input event.
addEventListener("pageshow", showSelectedRatio);
showSelectedRatio();
explorer.hidden = false;
