// A list that grows by a page at a time, and keeps its length when it is read again.

import { first } from "./api.js";
import { fill, task } from "./dom.js";

const PAGE = 10;

export class Pager {
  /** `draw` maps an item, its index and all the items to a list item. */
  constructor(list, more, status, draw) {
    Object.assign(this, { list, more, status, draw });
    more.addEventListener("click", async () => {
      const shown = list.children.length;
      this.count = shown + PAGE;
      await this.load("Loading…");
      // The button may be gone, so the keyboard goes on from the first new item.
      const next = list.children[shown];
      next?.setAttribute("tabindex", -1);
      (next?.querySelector("a") ?? next)?.focus();
    });
  }

  /** Starts over if it is another list than the one shown. Gives the items, unless it fails. */
  show(path, query = {}, label = "Loading…") {
    const source = JSON.stringify([path, query]);
    if (source === this.source) return this.load();
    Object.assign(this, { source, path, query, count: PAGE });
    fill(this.list);
    this.more.hidden = true;
    return this.load(label);
  }

  async load(label) {
    let items;
    await task(this.status, label, async (signal) => {
      const page = await first(this.count, this.path, this.query, signal);
      items = page.data;
      const focused = this.list.querySelector("a:focus")?.hash;
      fill(this.list, items.map(this.draw));
      [...this.list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
      this.more.hidden = !page.has_more;
    });
    return items;
  }
}
