"""Finding the events of many recordings, and labels to correct and train on."""
