"""A record's bytes become one typed `Event` or `Label`. No later stage knows JSON."""
