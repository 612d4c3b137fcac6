description: Purchases in four categories, apparently synthetic. The category can't be predicted from the customer.
source: Download "Consumer Behavior and Shopping Habits Dataset" from Kaggle.
path: shopping_behavior_updated.csv
action: Category
sensitive: [Gender]
drop: [Customer ID, Item Purchased]  # the item gives its category away
