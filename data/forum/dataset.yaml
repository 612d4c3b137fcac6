description: >
  Sentences from a white supremacist forum, labelled hate or not, which hold offensive text. De Gibert, Perez,
  García-Pablos and Cuadros 2018, CC BY-SA 3.0 ES.
source: >
  Download the Hate speech dataset (https://github.com/Vicomtech/hate-speech-dataset), and join the sentences that are
  labelled hate or noHate into one file with the columns post, text and label.
path: sentences.csv
text: text
label: label
positive: hate
favourable: 0  # being flagged is the harm
person: post  # a post's sentences stay in one split
swap: {attribute: identity}
