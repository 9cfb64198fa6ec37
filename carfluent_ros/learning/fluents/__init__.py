"""Learning to read fluents: the lamp network, the recurrent readers and the clip classifier."""
