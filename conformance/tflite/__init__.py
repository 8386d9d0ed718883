"""The sweep of Arm's converter: small `.tflite` files in float, int8, uint8 and int16."""
