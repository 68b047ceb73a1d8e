"""GoogleSQL: analysed by ZetaSQL, executed by DuckDB."""
