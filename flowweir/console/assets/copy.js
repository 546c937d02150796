document.documentElement.classList.add("scripted");

// Browsers keep the clipboard from plain HTTP on other hosts; there the command is selected instead.
document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches(".command button")) return;
  const command = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(command);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[name=q]");
  if (event.key === "/" && search?.offsetParent && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
