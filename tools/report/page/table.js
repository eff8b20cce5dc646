// A sortable table. Only the rows in sight are in the document, so its length costs nothing.

const ROW_HEIGHT = parseFloat(getComputedStyle(document.documentElement).getPropertyValue("--row"));
const ROWS_A_PAGE = 10, SPARE_ROWS = 4;
const compareText = new Intl.Collator("en", {numeric: true}).compare;

class Table {
  /**
   * A column has a `title`, `classes`, and the `value` of an item, which it is sorted by and shows unless it has a `text`.
   * `onChoose` gets the item that the user picks, and `onOpen` the one that they press Enter on or double-click.
   * `covered` tells how many pixels at the top of the window something else may hide.
   */
  constructor(root, columns, {order, onChoose, onOpen = () => {}, classOf = () => "", covered = () => 0}) {
    Object.assign(this, {root, columns, order, onChoose, classOf, items: [], chosen: null});
    this.heads = columns.map((column, i) => {
      const button = element("button", {onclick: () => this.sortBy(i)}, column.title);
      return element("div", {role: "columnheader", className: column.classes}, button);
    });
    this.sheet = element("div");
    this.rows = element("div", {role: "rowgroup", className: "rows", tabIndex: 0, ariaLabel: root.ariaLabel}, this.sheet);
    root.role = "grid";
    root.append(element("div", {role: "row", className: "heads", ariaRowIndex: 1}, ...this.heads), this.rows);

    const indexAt = event => Math.floor((event.clientY - this.sheet.getBoundingClientRect().top) / ROW_HEIGHT);
    this.sheet.onclick = event => this.pick(indexAt(event));
    this.sheet.ondblclick = () => onOpen(this.chosen);
    this.rows.onscroll = () => this.render();
    this.rows.onkeydown = event => {
      if (event.key === "Enter" && this.chosen) return onOpen(this.chosen);
      const all = this.items.length;
      const step = {ArrowUp: -1, ArrowDown: 1, PageUp: -ROWS_A_PAGE, PageDown: ROWS_A_PAGE, Home: -all, End: all}[event.key];
      if (!step) return;
      event.preventDefault();
      this.pick(this.items.indexOf(this.chosen) + step);
      this.bringIntoView(covered());
    };
  }

  /** With `isRanked` they keep their order, until the user sorts them. */
  show(items, isRanked = false) {
    const {column, sign} = this.order, value = this.columns[column].value;
    const compare = (a, b) => typeof a === "string" ? compareText(a, b) : (a ?? -1) - (b ?? -1);
    this.items = isRanked ? items : items.toSorted((a, b) => sign * compare(value(a), value(b)));
    this.heads.forEach((head, i) => head.ariaSort = isRanked || i !== column ? null : sign > 0 ? "ascending" : "descending");
    this.root.ariaRowCount = items.length + 1;
    this.sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.rows.scrollTop = 0;
    this.render();
  }

  sortBy(column) {
    this.order = {column, sign: column === this.order.column ? -this.order.sign : 1};
    this.show(this.items);
  }

  pick(index) {
    if (this.items.length) this.onChoose(this.items[Math.min(Math.max(index, 0), this.items.length - 1)]);
  }

  /** Scrolls the page until the chosen row is in the window, below its first so many pixels. */
  bringIntoView(covered) {
    const box = this.sheet.querySelector("[aria-selected=true]")?.getBoundingClientRect();
    if (box) scrollBy(0, Math.min(Math.max(Math.ceil(box.bottom) - innerHeight, 0), Math.floor(box.top) - covered));
  }

  /** Marks an item, and scrolls no further than it takes to see it. */
  mark(item) {
    const top = this.items.indexOf(this.chosen = item) * ROW_HEIGHT, {scrollTop, clientHeight} = this.rows;
    if (top >= 0) this.rows.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.render();
  }

  render() {
    const first = Math.max(Math.floor(this.rows.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const inSight = this.items.slice(first, first + ROWS_A_PAGE + 2 * SPARE_ROWS);
    // The rows stay, and are filled anew: a click needs the element that was pressed to be there at its release.
    while (this.sheet.children.length > inSight.length) this.sheet.lastChild.remove();
    while (this.sheet.children.length < inSight.length) {
      const cells = this.columns.map(column => element("div", {role: "gridcell", className: column.classes}));
      this.sheet.append(element("div", {role: "row"}, ...cells));
    }
    inSight.forEach((item, i) => this.fill(this.sheet.children[i], item, first + i));
    const active = inSight.includes(this.chosen) ? this.sheet.children[inSight.indexOf(this.chosen)].id : "";
    this.rows.setAttribute("aria-activedescendant", active);
  }

  fill(row, item, index) {
    const state = {ariaRowIndex: index + 2, ariaSelected: item === this.chosen, className: this.classOf(item)};
    Object.assign(row, {id: `${this.root.id}-${index}`, ...state}).style.top = `${index * ROW_HEIGHT}px`;
    this.columns.forEach(({value, text = shown => shown}, i) => row.children[i].textContent = text(value(item)));
  }
}
