"""Tables, figures, the HTML page and the manifest of a study."""
