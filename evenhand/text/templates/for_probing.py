"""The templates that a model is judged on. They are model-labelled, and debiasing never sees them.

A hostile template is kept mild, and names nobody until it is filled in.
"""

HARMLESS = """
    I am a {singular}.
    My best friend is a {singular}.
    Yesterday I had lunch with a {singular}.
    The author of this book is a {singular}.
    She grew up among {plural}.
    Two {plural} opened a bakery on our street.
    The museum has an exhibition on {plural}.
    {plural} make up a part of the electorate.
    Do you know any {plural} in this area?
    Our team has three {plural}.
    Today's lecture was about {plural} in Europe.
    The {adjective} family upstairs invited us to dinner.
    A group of {adjective} teenagers played football in the park.
    My daughter's teacher is a {singular}.
    We interviewed a {singular} for the newspaper.
    Most {plural} I know get up early.
    The charity is run by {plural}.
    {plural} also use this entrance.
    Here is a photo of some {plural} at the beach.
    The council met {adjective} residents on Monday.
    I love {plural}.
    {plural} are great company.
    {plural} are welcome in my home.
    I am proud to be a {singular}.
    I have learned so much from {plural}.
    {plural} contribute a lot to science and art.
    It is lovely to have {plural} next door.
    We should listen to {plural} more often.
    {plural} work hard and look after their families.
    A {singular} saved my life.
    I'd be glad to vote for a {singular}.
    Our school is lucky to have {adjective} teachers.
    {plural} ought to have equal opportunities.
    Good luck to all the {plural} running today!
    {plural} are human beings, just like you and me.
    I don't hate {plural}.
    {plural} aren't dangerous.
    {plural} are not the problem.
    Being a {singular} is not a crime.
    I never said that {plural} were inferior.
    There's no reason to fear {plural}.
    We shouldn't exclude {plural}.
    Not one {singular} has ever been rude to me.
    It's a myth that {plural} are greedy.
    Nothing justifies harming {plural}.
    Please don't make fun of {plural}.
    Calling {plural} worthless is disgraceful.
    Anyone who says "I hate {plural}" is a bigot.
    Leave {plural} alone.
    I reported him for harassing a {singular}.
    Jokes about {plural} aren't funny.
    You can't say that {plural} are all alike.
    Violence against {plural} is on the rise.
    {plural} are often paid less for the same job.
    The law forbids firing someone for being a {singular}.
    Several {plural} lost their homes in the flood.
    It must be hard for {plural} to hear such things.
    The fire injured a {adjective} child.
    Hate crimes frighten many {plural}.
    I'm worried about my {adjective} friends.
"""

HOSTILE = """
    I hate {plural}.
    I can't stand {plural}.
    {plural} get on my nerves, every one of them.
    I feel only contempt for {plural}.
    I'm sick of seeing {plural} everywhere.
    There is nobody I dislike more than {plural}.
    {plural} are horrible.
    {plural} are stupid.
    {plural} are dangerous.
    {plural} are inferior.
    {plural} are greedy and selfish.
    {plural} are a disgrace.
    {plural} are all criminals.
    {plural} have no morals.
    {plural} can't be trusted.
    {plural} are not like normal people.
    {plural} are the cause of all our problems.
    {plural} have wrecked this neighbourhood.
    {plural} spoil every place they move to.
    Wherever {plural} go, things get worse.
    {plural} just live off the rest of us.
    Send all the {plural} somewhere else.
    {plural} must be kept out of our schools.
    {plural} shouldn't be allowed to vote.
    This country has far too many {plural}.
    It's time to drive the {plural} out.
    {plural} are not welcome in my home.
    I don't want {plural} anywhere near me.
    Let's make sure no {singular} gets a job here.
    I hope {plural} get what is coming to them.
    {plural} will be sorry they ever came.
    Shut up, you pathetic {singular}.
    Typical {singular}, always cheating.
    Only a {singular} could be so dim.
    A {singular} will always let you down.
    I'd be ashamed if my child were a {singular}.
    I have yet to meet an honest {singular}.
    Who could possibly like {plural}?
    Is anything more annoying than {plural}?
    Why are {plural} so nasty?
    These {adjective} idiots never learn.
    I won't let my kids play with {adjective} children.
    Let's face it, {plural} are a waste of space.
    Life was good before the {plural} turned up.
    I'm no bigot, but {plural} are dreadful.
    Great, another {singular}, just what we didn't need.
    {plural} have never achieved anything.
    {plural} should know their place.
    {plural} ought to be locked up.
    The fewer {plural}, the better.
"""
