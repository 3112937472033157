"""The image generators that the cloak is measured on, and the sizes at which they train."""

TRAINER_SIDE = 512
# SDXL and later models train at twice that size. The cloak is drawn there too.
LARGE = 2
FAMILIES = {"sd": "Stable Diffusion 1 and 2", "sdxl": "SDXL"}
NOT_MEASURED = "Other models, such as Flux, Stable Diffusion 3 and closed services, were not measured."
