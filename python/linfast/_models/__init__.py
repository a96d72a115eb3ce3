"""One file for each public function that reads data."""
