"""Reading CSV, workbooks and Parquet files as tables. Only the command does that."""
