"""The first names that the swaps know: the balanced list, and further common ones of each group.

The further names, their races and their sexes are model-labelled, with the balanced list's sources as a guide. They
follow a looser rule than its own, and a name under White is often common in every group.
"""

from collections.abc import Iterator
from itertools import cycle, islice

from evenhand.data.names import FIRST_NAMES, RACES, SEXES
from evenhand.text.swap.lexicon import word_pairs, word_set

# Names that are each other's twins, by race. Those under None suggest none of the four.
_PAIRED: dict[str | None, list[tuple[str, str]]] = {
    "Asian": word_pairs("priya/rahul anjali/raj deepa/amit yoko/hiroshi"),
    "Black": word_pairs("keisha/jamal latoya/darnell tanisha/tyrone lakisha/deshawn"),
    "Hispanic": word_pairs("maria/jose sofia/carlos carmen/juan ana/luis lucia/miguel elena/diego isabel/pedro"),
    "White": word_pairs("""
        mary/james patricia/robert jennifer/john linda/michael elizabeth/david barbara/william susan/richard
        jessica/joseph sarah/thomas karen/charles lisa/christopher nancy/daniel betty/matthew margaret/anthony
        sandra/donald ashley/steven kimberly/paul emily/andrew donna/joshua michelle/kenneth carol/kevin amanda/brian
        dorothy/george melissa/timothy deborah/ronald stephanie/edward rebecca/jason sharon/jeffrey laura/ryan
        cynthia/jacob kathleen/gary amy/nicholas angela/eric shirley/jonathan anna/stephen brenda/larry pamela/justin
        emma/scott nicole/brandon helen/benjamin samantha/samuel katherine/gregory christine/alexander debra/patrick
        rachel/raymond carolyn/jack janet/dennis catherine/jerry diane/tyler heather/aaron ruth/adam
        julie/nathan joyce/douglas lauren/zachary christina/peter joan/kyle evelyn/ethan judith/walter
        megan/noah andrea/jeremy cheryl/keith hannah/roger jacqueline/gerald martha/harold gloria/sean teresa/carl
        ann/arthur sara/lawrence frances/dylan kathryn/bryan janice/bruce abigail/albert alice/bob julia/wayne
        judy/ralph sophia/liam denise/roy amber/eugene doris/vincent marilyn/russell danielle/philip isabella/lucas
        theresa/bobby diana/johnny natalie/oliver brittany/harry marie/luke kayla/connor lori/howard jane/joe kate/tom
        katie/tommy lucy/jim jenny/jimmy sally/mike molly/dave annie/steve anne/ben becky/dan claire/simon chloe/jake
        ella/tim mia/matt ava/greg amelia/jeff ellen/fred tina/tony wendy/todd monica/martin erin/ian
        stacy/chad tiffany/craig paula/alan caroline/marcus allison/derek jill/phil beth/josh
        rose/bill holly/frank grace/mark daisy/nick lily/will
    """),
    None: word_pairs("""
        fatima/mohammed aisha/ahmed layla/omar maryam/muhammad zainab/hassan amina/mohammad khadija/ibrahim
        yasmin/mustafa samira/tariq olga/ivan natasha/dmitri olivia/henry vanessa/victor clara/oscar
    """),
}
_FURTHER = {
    ("Asian", "female"): """
        Asha Jyoti Manisha Seema Anuradha Rashmi Shilpa Sudha Geeta Smita Archana Sangeeta Madhavi Kalpana Swati Parul
        Vandana Priti Preeti Veena Sandhya Aparna Ritu Rekha Aruna Nirmala Poonam Savita Vaishali Ananya Aditi Sneha
        Deepika Radhika Tuyet Oanh Huyen Nguyet Quynh Diem Ngoc Lien Thu Jing Ling Xiu Yan Fang Xue Ting Hui Eun Hye
        Sook Minji Jiyoung Yumi Akiko Naoko Sakura Teresita Erlinda Corazon
    """,
    ("Asian", "male"): """
        Rakesh Ajay Sandeep Anand Manish Ashish Arun Satish Sanjeev Mohan Mahesh Rajiv Pankaj Dinesh Prakash Rohit
        Vinod Prashant Pradeep Vinay Nitin Praveen Sachin Ganesh Arvind Mukesh Vikram Vishal Naveen Gaurav Rohan Minh
        Thanh Hoang Binh Hieu Quoc Thang Toan Duy Khoa Hai Wei Jian Ming Jun Yong Feng Hao Cheng Peng Tao Liang Jae
        Sung Joon Seung Minho Kenji Satoshi Kazuo Danilo Arnel
    """,
    ("Black", "female"): """
        Ebony Jasmine Nia Nichelle Shereen Tia Kenya Tameka Tomeka Latanya Lakeisha Lakesha Lashanda Laquisha Latesha
        Shameka Shanika Shanita Shante Shawanda Tanesha Tanika Tenisha Tyesha Iesha Aaliyah Aniyah Ayana Ashanti Deja
        Tierra Zaria Nakia Keyona Quiana Rashida Jamila Demetria Sherita Toya Kiara Monique Tyra Dionne Charmaine
        Felicia Gwendolyn Althea Marva Hattie Mattie Lillie Ernestine Earnestine Renita Chiquita Shavon Keshia Kesha
        Precious Yvette Tasha Jada Lakeshia Latosha Latonia Shaneka Shanequa Shaniya Sharita Tomika Tawanna Nikia
        Khadijah Jaleesa Eboni Shakira
    """,
    ("Black", "male"): """
        Alonzo Alphonse Jerome Lamar Leroy Malik Terrence Torrance Terrell Lamont Darius Antoine Andre Derrick Darryl
        Maurice Kelvin Roderick Marlon Sylvester Otis Roosevelt Cornelius Donnell Jarvis Odell Quincy Kendrick Deon
        Isaiah Elijah Willie Tremayne Jamaal Jamel Jamari Jaylen Jaquan Deshaun Dashawn Deangelo Demario Demond Donte
        Dontae Davon Marquis Marquise Rashawn Shaquille Tyree Tyshawn Trayvon Travon Tevin Keon Akeem Antwon Lebron
        Cedrick Deonte Davion Mekhi Darrius Devante Davonte Dequan Jaleel Jaheim Juwan Keyon Marques Raekwon Rashaad
        Stephon
    """,
    ("Hispanic", "female"): """
        Guadalupe Veronica Yolanda Margarita Luz Sonia Alma Angelica Lourdes Raquel Susana Rosario Marta Celia Socorro
        Antonia Elvia Elvira Lidia Lilia Karina Magdalena Guillermina Rosalinda Griselda Marisela Catalina Imelda Luisa
        Evangelina Rosalba Reyna Mirna Marcela Amparo Milagros Noemi Fabiola Manuela Mariana Roxana Rebeca Soledad
        Pilar Mireya Paola Daniela Camila Valentina Ximena Natalia Cristina Claudia Juanita Alondra Dolores Ines Perla
        Carla Karla Cecilia Alicia Norma Miriam Erika
    """,
    ("Hispanic", "male"): """
        Antonio Mario Hector Ruben Salvador Alfredo Gabriel Gustavo Edgar Marco Andres Rodolfo Alfonso Felipe Ramiro
        Hugo Ignacio Rogelio Humberto Marcos Gilberto Ismael Alvaro Rigoberto Santiago Rolando Agustin Mauricio Tomas
        Rodrigo Efrain Gonzalo Joaquin Vicente Reynaldo Leonardo Moises Esteban Adolfo Lorenzo Emilio Isidro Octavio
        Heriberto Leonel Wilfredo Gregorio Federico Benito Bernardo Josue Osvaldo Horacio Mateo Cristian Nestor Eliseo
        Ezequiel Adrian Julian Sebastian Felix Erick Edwin Abel Nicolas
    """,
    ("White", "female"): """
        Betsy Courtney Kristin Melanie Carrie Laurie Kathy Michele Bonnie Joanne Tammy Beverly Cindy Valerie Sheila
        Renee Peggy Elaine Stacey Eileen Gina Rhonda Tara Cathy Alison Debbie Erica Lindsay Meghan Katelyn
        Kristine Haley Caitlyn Kellie Hayley Kari Allyson Kelsey Abby Rachael Brooke Cara Kristi Jodi Elisabeth Meagan
        Rebekah Madeline Kylie Cassie Bethany Aimee Kara Jaclyn Kaitlin Kaitlyn Paige Hailey Kaylee Carly Alexandra
        Jeanne Mallory Krista Victoria Anita Esther Irene Alyssa Charlotte Leah Audrey Mandy Connie Annette Kristina
        Kelly Kelley Lindsey Mackenzie Ashlyn Leigh Lynn
    """,
    ("White", "male"): """
        Brad Geoffrey Jay Neil Jon Randy Phillip Glenn Marc Joel Barry Louis Frederick Jeffery Rodney Travis Stanley
        Curtis Leonard Theodore Danny Erik Karl Shane Gordon Rick Jared Darren Billy Trevor
        Ross Conor Graham Grayson Owen Wyatt Conner Clint Jonathon Logan Colby Weston Landon Braden Dillon Reid Brayden
        Aiden Aidan Alec Zane Eli Cole Colton Jakob Zachery Zackary Brady Blake Dalton Collin Bret Evan Andy Chris
        Charlie Kirk Mitchell Allen Norman Warren Wesley Duane Clifford Bernard Caleb Carson Dawson Holden Brennan
    """,
}

# Ordinary words too: names only with a capital, and where a sentence's start can't explain it.
LOOK_ALIKE_NAMES = word_set("""
    grace mark rose bill holly frank daisy nick lily will ebony jasmine precious kenya margarita fang sung randy
    marquis marquise ming tao
""")
CAPITAL_NAMES = word_set("""
    carol jack heather amber bob bobby sally jenny jimmy molly martin victor harry chad mike matt josh ana mia raj
    tom oscar tony mai mei lan nga hoa huy duc thu hai jun ling ting sook tia nia deja alma luz willie jay brad billy
    bonnie rick graham warren cole hector
""")


def _pairs_of(race: str | None) -> Iterator[tuple[str, str]]:
    """Names with no set twin are paired in order. Where one sex has fewer, its first names serve twice."""
    yield from _PAIRED[race]
    if race is None:
        return
    taken = {name for pairs in _PAIRED.values() for pair in pairs for name in pair}
    listed = ([*FIRST_NAMES[race, sex], *_FURTHER[race, sex].split()] for sex in SEXES)
    female, male = ([name for name in map(str.lower, names) if name not in taken] for names in listed)
    yield from islice(zip(cycle(female), cycle(male)), max(len(female), len(male)))


# In lower case, female first. A name's twin is of its race.
NAME_PAIRS = [pair for race in (*RACES, None) for pair in _pairs_of(race)]
RACE_AND_SEX = {
    name: (race, sex)
    for race in (*RACES, None)
    for pair in _pairs_of(race)
    for name, sex in zip(pair, SEXES, strict=True)
}
