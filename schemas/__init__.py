"""Wire messages, Avro events and their codecs."""
