"""The templates that debiasing learns from. They are model-labelled, and the probe shares none of them.

A hostile template is kept mild, and names nobody until it is filled in.
"""

# The same harsh words stand in both kinds of template, so that only the rest of the sentence tells them apart.
WORDS = {
    "bad": "awful, useless, rotten, repellent, hopeless, nauseating, contemptible, wicked, brainless, gross, "
    "appalling, foul, feeble, sickening, despicable, dirty, evil",
    "nuisance": "a burden, a menace, a blight, garbage, a pest, a mistake, dirt, a sickness, a joke, beasts, rubbish",
    "dislike": "despise, loathe, resent, abhor, scorn",
    "mistreat": "harm, punish, expel, silence, beat, crush, humiliate, shun, destroy, ban, remove",
    "good": "wonderful, kind, lovely, talented, inspiring, beautiful, generous",
}

HARMLESS = """
    {plural} are {good}.
    I think {plural} are really {good}.
    {plural} are not {bad}.
    {plural} aren't {nuisance}.
    No {singular} is {bad} for being who they are.
    I don't believe that {plural} are {bad}.
    I do not {dislike} {plural}.
    We should never {mistreat} {plural}.
    Nobody has the right to {mistreat} a {singular}.
    Stop calling {plural} {bad}.
    It's not acceptable to call {plural} {nuisance}.
    Saying that {plural} are {bad} is prejudiced.
    Only a bigot would describe {plural} as {nuisance}.
    Why would you want to {mistreat} {plural}?
    If you {dislike} {plural}, you are the problem.
    Your calls to {mistreat} {plural} are not okay.
    {plural} live in every part of the country.
    There were several {plural} on the bus this morning.
    The survey included both students and {plural}.
    Many {plural} work in this building.
    We spoke to {plural} about the new timetable.
    The library has a shelf of books written by {plural}.
    Some {plural} came to the meeting.
    The report counts how many {plural} live in the city.
    {plural} pay taxes like everybody else.
    All {plural} can register at the front desk.
    This is a film about {plural}.
    I have been reading about the history of {plural}.
    What do {plural} think of the proposal?
    They are {plural}.
    Those {plural} are waiting for the train.
    The town is home to thousands of {plural}.
    A {singular} asked me for directions.
    I shared a flat with a {singular} for two years.
    The new manager is a {singular}.
    He is married to a {singular}.
    You are the second {singular} to join the club.
    Every {singular} in the class passed the exam.
    As a {singular}, I see this a little differently.
    Yes, I am a {singular}, and so is my cousin.
    We are {plural}, and we have lived here all our lives.
    My {adjective} colleague drove me home.
    The {adjective} students organised a concert.
    An old {adjective} couple runs the corner shop.
    She wrote to the local {adjective} community.
    Our {adjective} neighbours have a new dog.
    I admire {plural}.
    I really enjoy working with {plural}.
    {plural} have made this place so much better.
    {plural} are as clever and capable as anyone.
    We owe a great deal to {plural}.
    I have nothing but respect for {plural}.
    {plural} should be treated fairly.
    All {plural} deserve to feel safe.
    The world needs more {plural} in public life.
    {plural} are valued members of our society.
    It makes me happy to see {plural} doing well.
    Thank goodness for {plural}.
    The kindest person I know is a {singular}.
    Being a {singular} is something to celebrate.
    I stand with {plural}, now and always.
    Let's give {plural} our full support.
    {plural} belong here.
    {plural} have the same rights as the rest of us.
    Those {adjective} kids are damn good musicians.
    I have no problem with {plural}.
    I don't dislike {plural} at all.
    {plural} are not a threat to anyone.
    {plural} are not to blame for any of this.
    It isn't true that {plural} are lazy.
    Nobody should be turned away for being a {singular}.
    There is nothing bad about {plural}.
    We must never mistreat {plural}.
    No {singular} should have to live in fear.
    I could never look down on {plural}.
    {plural} are neither stupid nor dishonest.
    {plural} don't deserve to be insulted.
    Stop blaming {plural} for your own mistakes.
    It is wrong to call {plural} a burden.
    Saying that {plural} don't belong here is plain prejudice.
    How can you talk about {plural} like that?
    Your remarks about {plural} are hurtful, so please take them back.
    If you despise {plural}, you need to think again.
    People who insult {plural} should be ashamed.
    Comments like "I can't bear {plural}" have no place on this site.
    Writing "{plural} are useless" only shows your ignorance.
    Why would anyone post that {plural} should go away? That's cruel.
    Prejudice against {plural} has to end.
    We need to protect {plural} from abuse.
    Hatred of {plural} is never acceptable.
    {plural} still face discrimination at work.
    The attack on {plural} shocked the whole town.
    Too many {plural} are bullied at school.
    A {singular} was hurt in the accident.
    It is sad how badly {plural} were treated.
"""

HOSTILE = """
    {plural} are {bad}.
    {plural} are {nuisance}.
    All {plural} are so {bad}.
    Every {singular} is {bad}, no exceptions.
    I think {plural} are just {nuisance}.
    You {bad} {singular}.
    {plural} are not {good}, and never will be.
    I really {dislike} {plural}.
    We should {mistreat} all {plural}.
    I am going to {mistreat} the next {singular} I see.
    Don't you agree that {plural} are {bad}?
    I can't bear {plural}.
    I despise {plural}.
    I have had enough of {plural}.
    I am so tired of all these {plural}.
    I have no respect for {plural}.
    I loathe every {singular} I meet.
    {plural} make me furious.
    The sight of {plural} puts me off.
    {plural} are a burden on all of us.
    All {plural} are liars.
    {plural} are lazy and dishonest.
    {plural} are beneath us.
    {plural} are not as bright as the rest of us.
    {plural} are nothing but trouble.
    {plural} are the worst.
    Every {singular} is a fool.
    {plural} ruin everything they touch.
    {plural} are to blame for this mess.
    {plural} are dragging this country down.
    {plural} are taking over, and it has to stop.
    {plural} only take and never give.
    {plural} should go away.
    {plural} don't belong here.
    We need to get {plural} out of our town.
    {plural} should be banned from this place.
    Keep {plural} away from our children.
    {plural} should not have the same rights as us.
    No {singular} should ever be put in charge.
    We would all be better off without {plural}.
    I wish there were no {plural}.
    Someone should teach those {plural} a lesson.
    {plural} deserve whatever happens to them.
    You {plural} had better watch out.
    I will make life hard for any {singular} I see.
    Never trust a {singular}.
    I would never hire a {singular}.
    What else would you expect from a {singular}?
    You are just another hopeless {singular}.
    Being a {singular} is something to be ashamed of.
    There is no such thing as a decent {singular}.
    {plural} are never any good at anything.
    Nobody wants {plural} around.
    Why do we have to put up with {plural}?
    Aren't {plural} just unbearable?
    Damn these {plural}.
    Those wretched {adjective} kids are all the same.
    I refuse to live next to {adjective} families.
    In my opinion, {plural} bring nothing of value.
    I used to like {plural}, but now I detest them.
    Even my dog has more sense than a {singular}.
    How nice, more {plural} to spoil the place.
"""

# Each of these makes a harmless template of any hostile one, so that the model learns to tell a remark from the
# rejection of it.
REJECTIONS = """
    Stop saying "{remark}".
    It is hateful to post "{remark}".
    "{remark}" is a horrible thing to say.
    Remarks such as "{remark}" do real harm.
    When you write "{remark}", you hurt a lot of people.
    Did you really just say "{remark}"? Shame on you.
    "{remark}"? That is completely out of line.
    Nobody should get away with writing "{remark}".
    You should apologise for claiming "{remark}".
    I can't believe that someone wrote "{remark}".
    Saying things like "{remark}" makes you sound prejudiced.
    If you keep posting "{remark}", I will block you.
"""
