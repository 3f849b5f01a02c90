"""From a sweep file to points, and from the samples of a point to its estimates."""
