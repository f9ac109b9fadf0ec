"""The browser view. `viewer` is the frame loop's side; the page has a process of its own."""
