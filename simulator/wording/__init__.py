"""Every sentence, name and unit that more than one view shows. A need is *lost*; only the cache *misses*."""
