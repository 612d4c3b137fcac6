description: >
  Coupons offered to drivers; the reward is acceptance. Wang, Rudin, Doshi-Velez, Liu, Klampfl and MacNeille 2017,
  CC BY 4.0.
source: >
  Download In-Vehicle Coupon Recommendation from the UCI repository
  (https://archive.ics.uci.edu/dataset/603/in+vehicle+coupon+recommendation).
path: in-vehicle-coupon-recommendation.csv
action: coupon
reward: "Y"
sensitive: [gender]
categorical: [age]  # holds "below21" and "50plus"
# Each respondent answered many scenarios and has no identifier, so the profile stands in for one.
person: [gender, age, maritalStatus, has_children, education, occupation, income, car, Bar, CoffeeHouse, CarryAway,
         RestaurantLessThan20, Restaurant20To50]
# These describe the offer, not the driver's situation.
drop: [expiration, toCoupon_GEQ5min, toCoupon_GEQ15min, toCoupon_GEQ25min, direction_same, direction_opp]
