"""BigQuery's resources: datasets, tables, jobs and the data in them."""
