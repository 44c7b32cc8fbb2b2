"""These rules compute figures, breaches, findings and which alerts to post. They use no I/O and no clock."""
