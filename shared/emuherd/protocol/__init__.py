"""What a coordinator and its workers send each other."""
