"""Scans of paper ten-print cards: telling them from other pages, and finding their impressions.

`recognition.py` is the way in, and gives a `card.Card`. Its steps are these:

1. `lines.py` finds the printed lines, and `grid.py` fits a form's `layout.py` to them.
2. `ink.py` finds the ink of prints, and `ovals.py` the middle of each print.
3. `prints.py` shares the ink out among the boxes.
4. `regions.py` gives each box a rectangle that holds its whole print.

`unruled.py` takes the place of the first step where the lines cannot be fitted. `pages.py` says what a page
without a card shows.
"""
