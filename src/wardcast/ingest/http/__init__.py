"""Downloads: the HTTP client, pagination and the cache."""
