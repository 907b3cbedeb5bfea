"""Non-negative matrix factorisation under β-divergences."""
