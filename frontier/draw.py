from frontier.key import digest as digest
from frontier.key import draw_labels as draw_labels
