"""Each module here lists the guards of one area, as GUARDS."""
