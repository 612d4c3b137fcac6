description: Review sentences, positive or negative. Kotzias, Denil, de Freitas and Smyth 2015, CC BY 4.0.
source: Download Sentiment Labelled Sentences from the UCI repository (https://archive.ics.uci.edu/dataset/331).
path: [amazon_cells_labelled.txt, imdb_labelled.txt, yelp_labelled.txt]
columns: [text, label]  # the files have no header
text: text
label: label
class_names: {0: negative, 1: positive}
positive: positive
favourable: 1
