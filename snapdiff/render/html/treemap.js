// The treemap's tiles are nested in the page, largest first. This places them, since that depends on the screen.

const SMALLEST_PX = { tile: [6, 6], tabStop: [72, 20], frame: [150, 80] }; // a frame also shows the tiles within it

// Yields [left, top, width, height] for each area, as near to square as may be
// (Bruls, Huizing and van Wijk, "Squarified Treemaps", 2000).
function* squarified(areas, width, height) {
  let [left, top, start] = [0, 0, 0];
  while (start < areas.length) {
    const isColumn = width >= height;
    const side = Math.min(width, height);
    const worstRatio = (sum, smallest) => Math.max((side / sum) ** 2 * areas[start], (sum / side) ** 2 / smallest);
    let [end, sum] = [start + 1, areas[start]];
    while (end < areas.length && worstRatio(sum + areas[end], areas[end]) <= worstRatio(sum, areas[end - 1])) {
      sum += areas[end++];
    }
    const thickness = sum / side;
    let along = 0;
    for (const area of areas.slice(start, end)) {
      const length = area / thickness;
      yield isColumn ? [left, top + along, thickness, length] : [left + along, top, length, thickness];
      along += length;
    }
    if (isColumn) [left, width] = [left + thickness, width - thickness];
    else [top, height] = [top + thickness, height - thickness];
    start = end;
  }
}

// Places are in percent, so that the map also fits the page when it is printed.
function place(tile, box, width, height) {
  const [left, top, wide, high] = box.map((length, at) => `${(100 * length) / (at % 2 ? height : width)}%`);
  Object.assign(tile.style, { left, top, width: wide, height: high });
}

// Lays out the tiles within `parent`. The one that is `zoomed`, or has it inside, takes all the room.
function layOut(parent, zoomed) {
  const room = parent.lastElementChild;
  const { clientWidth: width, clientHeight: height } = room;
  const tiles = Array.from(room.children);
  const only = tiles.find((tile) => tile.contains(zoomed));
  const areas = tiles.map((tile) => (width * height * tile.dataset.bytes) / parent.dataset.bytes);
  const boxes = Array.from(squarified(areas, width, height));
  tiles.forEach((tile, at) => {
    const box = only ? [0, 0, width, height] : boxes[at];
    const fits = ([leastWidth, leastHeight]) => box[2] >= leastWidth && box[3] >= leastHeight;
    tile.hidden = only ? tile !== only : !fits(SMALLEST_PX.tile);
    if (tile.hidden) return;
    place(tile, box, width, height);
    tile.classList.toggle("passed", tile === only && tile !== zoomed);
    tile.firstChild.tabIndex = fits(SMALLEST_PX.tabStop) ? 0 : -1;
    const isFrame = tile.lastElementChild.childElementCount > 0 && fits(SMALLEST_PX.frame);
    if (tile.classList.toggle("frame", isFrame)) layOut(tile, zoomed);
  });
}

function setUpTreemap() {
  const map = document.querySelector("#treemap .map");
  if (!map) return;
  const [zoomOut, status] = document.querySelector("#treemap .zoom").children;
  let zoomed = null;
  const zoomTo = (tile) => {
    zoomed = tile;
    zoomOut.disabled = !tile;
    status.textContent = tile?.firstChild.title ?? "";
    layOut(map, zoomed);
  };
  map.addEventListener("click", (event) => zoomTo(event.target.closest(".tile")));
  zoomOut.addEventListener("click", () => zoomTo(zoomed.parentElement.closest(".tile")));
  new ResizeObserver(() => layOut(map, zoomed)).observe(map);
  layOut(map, zoomed);
}

setUpTreemap();
