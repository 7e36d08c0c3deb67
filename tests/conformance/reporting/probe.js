// Uses the reports in frames as a reader would, and leaves what it saw in the page, as JSON.
onload = async () => {
  const [narrow, wide, run] = [...document.querySelectorAll("iframe")].map((frame) => frame.contentWindow);
  const visible = (view, selector) => [...view.document.querySelectorAll(selector)].filter((e) => e.checkVisibility() && e.getClientRects().length);
  const texts = (view, selector) => visible(view, selector).map((e) => e.textContent.trim().replace(/\s+/g, " "));
  const choose = (view, name, value) => {
    const field = view.document.getElementById("filters").elements[name];
    field.value = value;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const going = (view, move) => new Promise((done) => { view.addEventListener("hashchange", done, { once: true }); move(); });
  const open = (view) => view.document.querySelectorAll("details").forEach((each) => (each.open = true));
  const seen = {};

  seen.firstScreen = visible(narrow, "h1, .safest h2, .safest strong").filter((e) => e.getBoundingClientRect().bottom < narrow.innerHeight).map((e) => e.innerText);
  seen.stuck = [narrow, wide].map((view) => {
    open(view);
    visible(view, ".fault").at(-1).scrollIntoView();
    return view.document.querySelector(".axis").getBoundingClientRect().top;
  });
  open(run);
  const needed = "button, .cell, .bar, .command, .bug pre, .plot";
  seen.offScreen = [narrow, wide, run].map((view) => visible(view, needed).filter((e) => e.getBoundingClientRect().right > view.innerWidth).length);
  seen.overflow = [narrow, wide, run].map((view) => view.document.documentElement.scrollWidth > view.innerWidth);
  seen.cells = texts(narrow, "[data-kind=REGRESSION] .cell");
  seen.spoken = narrow.document.querySelector(".fault .bar").ariaLabel;
  choose(wide, "dtype", "float32");
  seen.cellsOfDtype = texts(wide, "[data-kind=REGRESSION] .cell");
  seen.linesOfDtype = visible(wide, ".plot .series").map((line) => line.dataset.dtype);
  choose(wide, "target", "cusolver-batched");
  seen.faultsOfTarget = visible(wide, ".fault").length;

  const state = () => ({
    sizes: texts(run, ".finding .size"),
    count: texts(run, ".count"),
    commands: texts(run, ".command code").slice(0, 1),
    plots: texts(run, ".plot figcaption"),
    lines: texts(run, ".plot .key span"),
    tally: visible(run, "#cases tbody tr").map((row) => [...row.cells].slice(0, 3).map((cell) => cell.textContent)),
    hash: run.location.hash,
  });
  seen.linked = state();
  choose(run, "dtype", "complex64");
  seen.both = state();
  seen.strangers = visible(run, "#findings *").filter((e) => !e.children.length && /\bone\b.py|\/float/.test(e.textContent)).length;
  await going(run, () => run.history.back());
  seen.back = { ...state(), dtype: run.document.getElementById("filters").elements.dtype.value };
  seen.words = ["SPOILS upper", "digest", "shrink"].map((words) => (choose(run, "words", words), visible(run, ".finding").length));
  const other = run.document.querySelector(".finding[hidden]:last-of-type");
  other.open = false;
  await going(run, () => (run.location.hash = `${other.id}&target=two.py:f`));
  seen.hiddenLink = [other.checkVisibility(), other.open, run.location.hash === `#${other.id}`];
  await going(run, () => (run.location.hash = "gone"));
  seen.deadLink = texts(run, "#status");
  document.body.textContent = JSON.stringify(seen);
};
