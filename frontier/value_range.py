from stitchmark.value_range import ValueRange as ValueRange
