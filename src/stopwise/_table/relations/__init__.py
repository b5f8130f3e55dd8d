"""Finding how a table's rows are related: as copies, by an entity, or by drifting in time."""
