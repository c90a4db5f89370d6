"""From a query to passages: candidates, ranking, packing and explaining."""
