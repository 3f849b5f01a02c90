"""The HTML report of a sweep. `page` renders the template from `tables`, `alerts` and the charts."""
